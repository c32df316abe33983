services:
  sparsetd:
    build: .
    init: true
    restart: unless-stopped
    ports:
      # The service has no login, so only this machine may reach it.
      - "127.0.0.1:8000:8000"
    environment:
      # Other containers of this project call it by its service name.
      SPARSETD_ALLOWED_HOSTS: sparsetd
    volumes:
      - data:/data

volumes:
  data:
